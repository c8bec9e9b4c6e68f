"""torchvision's Faster R-CNN on a feature pyramid over any timm backbone."""

from collections import OrderedDict
from collections.abc import Iterator

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor, nn

from vrdgraph.errors import InputError
from vrdgraph.nn.backbone import Backbone, parse_image_size
from vrdgraph.structures.images import Images
from vrdgraph.structures.pyramid import Pyramid

POOL_SIZE = 7
ASPECT_RATIOS = (
    0.25,
    0.5,
    1.0,
    2.0,
    4.0,
)  # scene graphs include elongated classes, such as pole and pavement


class PyramidBackbone(nn.Module):
    """A backbone with torchvision's interface: four stages through an FPN, and one coarser level.

    Args:
        body: The backbone.
        out_channels: The width of the pyramid.
    """

    def __init__(self, body: Backbone, out_channels: int) -> None:
        from torchvision.ops.feature_pyramid_network import FeaturePyramidNetwork, LastLevelMaxPool

        super().__init__()
        self.body, self.out_channels = body, out_channels
        self.fpn = FeaturePyramidNetwork(body.channels, out_channels, LastLevelMaxPool())

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        stages = self.body(pixels.contiguous(memory_format=torch.channels_last))
        return self.fpn(OrderedDict((str(i), x) for i, x in enumerate(stages)))


class RCNN(nn.Module):
    """Finds and classifies boxes of ``K`` classes.

    Args:
        num_classes: ``K``. The other arguments are those of ``DetectionModel``.
    """

    def __init__(
        self,
        num_classes: int,
        backbone: str,
        pretrained: bool,
        frozen_layers: int,
        min_size: int,
        max_size: int,
        pyramid_channels: int,
        head_channels: int,
        smallest_anchor: int,
        proposals: int,
    ) -> None:
        from torchvision.models.detection import faster_rcnn  # slow to import, and most models do not need it

        super().__init__()
        min_size, max_size = parse_image_size((min_size, max_size))
        body = Backbone(backbone, (-4, -3, -2, -1), None, frozen_layers, pretrained)
        self.strides, self.out_channels = body.strides, pyramid_channels
        if self.strides != [self.strides[0] * 2**i for i in range(4)]:
            raise InputError(
                f"The last four stages of {backbone} have the strides {self.strides}, and a feature pyramid "
                "needs each to be twice the one before. Use a ResNet, ResNeXt, ConvNeXt or the like."
            )
        sizes = [(smallest_anchor * 2**level,) for level in range(5)]
        self.rcnn = faster_rcnn.FasterRCNN(
            PyramidBackbone(body, pyramid_channels),
            min_size=min_size,
            max_size=max_size,
            image_mean=[0.0] * 3,  # the backbone normalises
            image_std=[1.0] * 3,
            rpn_anchor_generator=faster_rcnn.AnchorGenerator(sizes, [ASPECT_RATIOS] * 5),
            rpn_pre_nms_top_n_train=2 * proposals,
            rpn_post_nms_top_n_train=2 * proposals,
            rpn_pre_nms_top_n_test=proposals,
            rpn_post_nms_top_n_test=proposals,
            box_batch_size_per_image=max(1, proposals // 2),
            box_head=faster_rcnn.TwoMLPHead(pyramid_channels * POOL_SIZE**2, head_channels),
            box_predictor=faster_rcnn.FastRCNNPredictor(head_channels, num_classes + 1),
        )
        for layer in (self.rcnn.rpn.head, self.rcnn.roi_heads.box_predictor):
            layer.register_forward_hook(_cast_to_float32)  # half precision would round the decoded boxes
        for layer in (self.rcnn.rpn.anchor_generator, self.rcnn.roi_heads.box_roi_pool):
            layer.register_forward_pre_hook(_cast_to_float32)

    @property
    def body(self) -> Backbone:
        return self.rcnn.backbone.body

    def compute_losses(
        self, pixels: list[Tensor], boxes: list[Tensor], labels: list[Tensor]
    ) -> dict[str, Tensor]:
        """Compute torchvision's four training losses.

        Args:
            pixels: ``[3, H, W]`` for each image.
            boxes: ``[N, 4]`` for each image.
            labels: ``[N]`` for each image.

        Returns:
            Scalars by name.
        """
        targets = [{"boxes": x, "labels": y + 1} for x, y in zip(boxes, labels, strict=True)]
        return self.rcnn([x.float() for x in pixels], targets)

    def downscale_image(self, pixels: Tensor) -> Tensor:
        """Resize a large image as ``compute_losses`` would, so that a batch holds none at full size.

        Args:
            pixels: ``[3, H, W]``.

        Returns:
            ``[3, h, w]``; ``pixels`` itself unless it is over twice the maximum size.
        """
        is_large = max(pixels.shape) > 2 * self.rcnn.transform.max_size
        return self.rcnn.transform.resize(pixels.float())[0] if is_large else pixels

    def encode_images(self, images: Images) -> Pyramid:
        """Compute the feature pyramid, one image at a time, because padding would change the features.

        Args:
            images: ``B`` images.

        Returns:
            Their pyramid.
        """
        pyramids = []
        for pixels, size in zip(images.iterate_pixels(), images.sizes, strict=True):
            resized, _ = self.rcnn.transform([pixels.float()])
            levels = [x.float() for x in self.rcnn.backbone(resized.tensors).values()]
            new_size = size.new_tensor([resized.image_sizes[0][::-1]])
            pyramids.append(Pyramid(dict(zip(self.strides, levels, strict=False)), new_size / size, new_size))
        return Pyramid.concatenate(pyramids)

    def classify_boxes(self, pyramid: Pyramid, boxes: Tensor, batch: Tensor) -> tuple[Tensor, Tensor]:
        """Classify boxes with the box head.

        Args:
            pyramid: The result of ``encode_images``.
            boxes: ``[R, 4]``.
            batch: ``[R]`` each box's image.

        Returns:
            ``[R, K]`` probabilities, and ``[R, K, 4]`` each class's refined box.
        """
        heads = self.rcnn.roi_heads
        logits, offsets = heads.box_predictor(heads.box_head(pyramid.pool(boxes, batch, POOL_SIZE)))
        refined = heads.box_coder.decode_single(offsets, boxes).view(len(boxes), logits.size(1), 4)
        return logits.softmax(dim=1)[:, 1:], refined[:, 1:]

    def detect_objects(
        self, pyramid: Pyramid, score_threshold: float, nms_threshold: float
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Propose, classify and suppress boxes. A proposal yields one box, that of its best remaining class.

        Args:
            pyramid: The result of ``encode_images``.
            score_threshold: The probability above which a class takes part in non-maximum suppression.
            nms_threshold: The IoU above which a box suppresses a worse one of its class.

        Yields:
            For each image, ``[R, 4]`` boxes and ``[R, K]`` probabilities, which are 0 for suppressed classes.
        """
        from torchvision.ops import batched_nms

        for image, (size, scale) in enumerate(zip(pyramid.sizes, pyramid.scales, strict=True)):
            proposals = self._propose_boxes(pyramid, image) / scale.repeat(2)
            batch = torch.full((len(proposals),), image, device=size.device)
            probs, boxes = self.classify_boxes(pyramid, proposals, batch)
            boxes = boxes.clamp(min=0).minimum((size / scale).repeat(2))
            rows, labels = (probs > score_threshold).nonzero().T
            keep = batched_nms(boxes[rows, labels], probs[rows, labels], labels, nms_threshold)
            remaining = probs.masked_fill(probs > score_threshold, 0)
            remaining[rows[keep], labels[keep]] = probs[rows[keep], labels[keep]]
            yield boxes[torch.arange(len(boxes), device=size.device), remaining.argmax(dim=1)], remaining

    def _propose_boxes(self, pyramid: Pyramid, image: int) -> Tensor:
        """``[R, 4]`` in the resized image's pixels."""
        from torchvision.models.detection.image_list import ImageList

        width, height = map(int, pyramid.sizes[image])
        step = self.rcnn.transform.size_divisible
        padded = [x + -x % step for x in (height, width)]
        levels = [
            x[
                image : image + 1, :, : -(-padded[0] // stride), : -(-padded[1] // stride)
            ]  # without the padding
            for stride, x in pyramid.levels.items()
        ]
        levels.append(levels[-1][..., ::2, ::2])  # the FPN's coarser level
        image_list = ImageList(levels[0].new_empty(1, 0, *padded), [(height, width)])
        (proposals,), _ = self.rcnn.rpn(image_list, dict(enumerate(levels)))
        return proposals


def _cast_to_float32(module: nn.Module, *values: object) -> object:
    """A hook that casts its last argument: a layer's inputs, or its output."""
    return apply_to_collection(values[-1], Tensor, Tensor.float)
