# The KVCD paper's detector: Faster R-CNN on ResNeXt-101 with a feature pyramid. It needs a GPU.
# The paper gives no schedule for it; this one is untuned.
model:
  class_path: vrdgraph.DetectionModel
  init_args:
    backbone: resnext101_32x8d.tv_in1k
data:
  root: data/vg150
  batch_size: 8
trainer:
  max_epochs: 8
