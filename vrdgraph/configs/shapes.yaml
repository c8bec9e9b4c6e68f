# All of CDDN on the built-in Shapes data. It downloads nothing and trains in under a minute.
model:
  class_path: vrdgraph.CDDN
  init_args:
    backbone: resnet10t
    pretrained: false
    stage: 1
    image_size: 64
    pool_size: 4
    appearance_channels: 128
    channels: 64
    lr: 0.002
data:
  batch_size: 8
trainer:
  max_epochs: 4
