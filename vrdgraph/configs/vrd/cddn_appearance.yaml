# The "appearance" row of the paper's Table 4: pixels alone, without diffusion.
monitor: val/ngR@50
model:
  class_path: vrdgraph.CDDN
  init_args:
    words: false
    scene_hops: 0
data:
  root: data/vrd
  batch_size: 1
trainer:
  max_epochs: 30
