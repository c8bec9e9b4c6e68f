# The recommended model without pixels: RelationModel's defaults. It trains from annotations alone.
# Name a dataset with --data.root, and word vectors, if you have them, with --data.word_vectors.
monitor: step # the learning rate falls to 0, so the last epoch is the one to keep
model:
  class_path: vrdgraph.RelationModel
data:
  batch_size: 32
  min_epoch: 3500
trainer:
  max_epochs: 8
