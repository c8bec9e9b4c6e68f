# A Faster R-CNN sized for a CPU: a small backbone, a narrow pyramid, and small anchors for small objects.
model:
  class_path: vrdgraph.DetectionModel
  init_args:
    backbone: resnet18.a1_in1k
    min_size: 384
    max_size: 512
    pyramid_channels: 64
    head_channels: 256
    smallest_anchor: 16
    proposals: 200
    lr: 0.0005
data:
  root: data/robot
  batch_size: 2
trainer:
  max_epochs: 10
  check_val_every_n_epoch: 2
