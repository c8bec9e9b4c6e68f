# The recommended model with pixels: layout.yaml, plus each box's appearance from a frozen backbone.
# Name a dataset with --data.root, and word vectors, if you have them, with --data.word_vectors.
monitor: step # the learning rate falls to 0, so the last epoch is the one to keep
model:
  class_path: vrdgraph.RelationModel
  init_args:
    features:
      - class_path: vrdgraph.parts.WordVectors
        init_args: {out_channels: 128}
      - class_path: vrdgraph.parts.Layout
        init_args: {out_channels: 64, pair_channels: 192}
      - class_path: vrdgraph.parts.FrozenAppearance
        init_args: {backbone: resnet18.a1_in1k}
data:
  batch_size: 32
  min_epoch: 3500
trainer:
  max_epochs: 8
