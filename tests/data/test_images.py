import numpy as np
import pytest
from PIL import Image

from vrdgraph import InputError, Scene
from vrdgraph.data.images import (
    compute_box_frame,
    find_image,
    get_file_key,
    list_images,
    load_image,
    read_box_frame,
    read_header,
)


def test_exif_rotation_is_applied(tmp_path):
    image, exif = Image.fromarray(np.uint8([[0, 100, 200]])), Image.Exif()
    exif[0x0112] = 6  # display turned a quarter clockwise
    image.save(tmp_path / "a.png", exif=exif)
    assert np.asarray(load_image(tmp_path / "a.png")).tolist() == [[[0] * 3], [[100] * 3], [[200] * 3]]


@pytest.mark.parametrize("kind", ["jpeg", "png", "webp", "tiff"])
@pytest.mark.parametrize("orientation", [1, 3, 5, 8])
def test_the_header_gives_the_size_as_displayed(tmp_path, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", (8, 4)).save(path := tmp_path / "a.jpg", kind, exif=exif)
    assert (
        read_header(get_file_key(path)).size
        == load_image(path).size
        == ((4, 8) if orientation > 4 else (8, 4))
    )


@pytest.mark.parametrize(
    ("image", "kind"),
    [
        (Image.new("I;16", (2, 2), 102 * 257), "png"),
        (Image.new("RGBA", (2, 2), (102, 102, 102, 255)), "png"),
        (Image.new("L", (2, 2), 102), "gif"),
        (Image.new("CMYK", (2, 2), (153, 153, 153, 0)), "tiff"),
        (Image.new("CMYK", (2, 2), (153, 153, 153, 0)), "jpeg"),
        (Image.new("RGB", (2, 2), (102,) * 3).quantize(), "png"),
        (Image.new("RGB", (2, 2), (102,) * 3), "webp"),
        (Image.new("LA", (2, 2), (0, 153)), "png"),  # black, through which white shows
    ],
)
def test_other_modes_under_a_wrong_extension_become_rgb(tmp_path, image, kind):
    image.save(tmp_path / "a.jpg", kind)
    assert load_image(tmp_path / "a.jpg").getpixel((0, 0)) == (102, 102, 102)


def test_bad_images_are_named(tmp_path):
    Image.effect_noise((64, 64), 50).save(path := tmp_path / "a.jpg")
    with pytest.raises(InputError, match="is 64 x 64 as displayed, but its scene says 32 x 64"):
        compute_box_frame(Scene("a.jpg", width=32, height=64), load_image(path).size)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match=r"a\.jpg cannot be read"):
        load_image(path)


@pytest.mark.parametrize(
    ("name", "on_disk"),
    [
        ("x\\a.jpg", "x/a.jpg"),
        ("my photos/caf\u00e9.jpg", "my photos/cafe\u0301.jpg"),
        ("cafe\u0301.jpg", "caf\u00e9.jpg"),
        ("a.jpg", "sg_dataset/sg_test_images/a.jpg"),
        ("train/a.jpg", "a.jpg"),
        ("4392556686_44d71ff5a0_o.jpg", "sg_train_images/4392556686_44d71ff5a0_o.gif"),
    ],
)
def test_images_are_found_where_datasets_keep_them(tmp_path, name, on_disk):
    with pytest.raises(FileNotFoundError, match=r"--data\.images"):
        find_image(name, tmp_path)
    (tmp_path / on_disk).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / on_disk).touch()
    assert find_image(name, tmp_path) == tmp_path / on_disk


@pytest.mark.parametrize(("dtype", "maximum"), [("f", 1), ("f", 255), ("i", 255), ("i", 65535), ("H", 65535)])
def test_tiffs_of_any_depth_keep_their_grey_levels(tmp_path, dtype, maximum):
    levels = np.array([[0, 51, 204, 255]])
    Image.fromarray((levels * maximum / 255).astype(dtype)).save(tmp_path / "a.tif")
    assert np.asarray(load_image(tmp_path / "a.tif"))[..., 0].tolist() == levels.tolist()


def test_a_tiff_outside_every_range_is_refused(tmp_path):
    Image.fromarray(np.float32([[-3, 2]])).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match=r"a\.tif cannot be read .*span -3 to 2"):
        load_image(tmp_path / "a.tif")


def test_a_directory_lists_undecodable_photos_and_images_without_a_suffix(tmp_path):
    Image.new("RGB", (2, 2)).save(tmp_path / "download", "png")
    (tmp_path / "IMG_1.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    (tmp_path / "notes.txt").write_text("taken in May")
    assert [path.name for path in list_images(tmp_path)] == ["IMG_1.HEIC", "download"]
    with pytest.raises(InputError, match=r"IMG_1\.HEIC cannot be read.*Convert it to JPEG"):
        load_image(tmp_path / "IMG_1.HEIC")


def save_with_rotation_tag(path):
    exif = Image.Exif()
    exif[0x0112] = 8
    path.parent.mkdir(exist_ok=True)
    Image.new("RGB", (80, 40)).save(path, exif=exif)
    return path


@pytest.mark.parametrize("name", ["sg_test_images/a.jpg", "194654941_052c0bd67f_o.jpg"])
def test_vrd_photos_are_not_rotated(tmp_path, name):
    path = save_with_rotation_tag(tmp_path / name)
    assert load_image(path).size == read_header(get_file_key(path)).size == (80, 40)


def test_boxes_that_fit_only_the_unrotated_pixels_are_refused(tmp_path):
    path = save_with_rotation_tag(tmp_path / "a.jpg")
    assert read_box_frame(Scene("a", [[0, 0, 41, 79]], ["cat"]), path) == (40, 80)
    with pytest.raises(InputError, match="fit only the stored 80 x 40 pixels"):
        read_box_frame(Scene("a", [[50, 0, 79, 39]], ["cat"]), path)


def test_another_suffix_is_accepted_in_vrd_only(tmp_path):
    (tmp_path / "sg_test_images").mkdir()
    for name in ("sg_test_images/a.jpg", "mask.png"):
        (tmp_path / name).touch()
    assert find_image("a.png", tmp_path) == tmp_path / "sg_test_images" / "a.jpg"
    with pytest.raises(FileNotFoundError):
        find_image("mask.jpg", tmp_path)
