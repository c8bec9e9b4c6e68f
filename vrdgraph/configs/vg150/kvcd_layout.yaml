# KVCD with box geometry in place of pixels, sized for a CPU. It trains from annotations alone.
# The paper's own correction is --model.strength 1 --model.keep_relatedness false. It costs most of R@100.
model:
  class_path: vrdgraph.KVCD
  init_args:
    backbone: null
    hidden_channels: 128
    pair_channels: 256
    optimizer: adamw
    lr: 0.002
data:
  root: data/vg150
  word_vectors: glove-wiki-gigaword-300
  batch_size: 8
trainer:
  max_epochs: 8
