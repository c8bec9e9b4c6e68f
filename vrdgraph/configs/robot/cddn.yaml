# All of CDDN, sized for a CPU: a small backbone and small images.
model:
  class_path: vrdgraph.CDDN
  init_args:
    backbone: resnet18.a1_in1k
    stage: -3
    image_size: [240, 320]
    appearance_channels: 256
    lr: 0.001
    pretrained_lr: 0.0001
data:
  root: data/robot
  batch_size: 8
trainer:
  max_epochs: 8
