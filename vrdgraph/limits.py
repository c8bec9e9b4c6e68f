"""Upper bounds on input sizes. Each exceeds any real dataset's, and is checked before the work starts.

Pillow limits the pixels of an image, and Python's recursion limit the nesting of JSON.
"""

MAX_OBJECTS = 1_000  # that a model relates in one image: a million pairs
MAX_CANDIDATE_DETECTIONS = 20 * MAX_OBJECTS  # in a detections file, for one image's true boxes
MAX_IMAGE_SIDE = 2**13  # pixels to which a part resizes images
MAX_LINE_LENGTH = 2**25  # characters in a line of a scene file or a text file of vectors
MAX_CONFIG_VALUES, MAX_CONFIG_DEPTH = 1_000_000, 100  # in the arguments of a stored model
# Parameters that building a stored model may create beyond its weights: timm creates layers and drops them.
MAX_EXTRA_VALUES, MAX_EXTRA_TENSOR_VALUES, MAX_EXTRA_TENSORS = 2**30, 2**27, 10_000
