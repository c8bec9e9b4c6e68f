# CDDN on the robot detector's feature maps, sized for a CPU. Choose the task with --data.task.
# Train detector.yaml first, and name its best.ckpt with --model.detector.checkpoint.
model:
  class_path: vrdgraph.CDDN
  init_args:
    backbone: detector
    detector:
      class_path: vrdgraph.parts.FasterRCNN
      init_args:
        checkpoint: detector.ckpt
    appearance_channels: 256
    lr: 0.001
    decay_epochs: 3
data:
  root: data/robot
  task: sgdet
  batch_size: 4
trainer:
  max_epochs: 4
  check_val_every_n_epoch: 2
