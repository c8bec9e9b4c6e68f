from .datamodule import SceneDataModule as SceneDataModule
from .readers import open_dataset as open_dataset
from .readers import register_reader as register_reader
from .readers.base import Reader as Reader
from .shapes import write_shapes as write_shapes
from .word_vectors import load_word_vectors as load_word_vectors
