# KVCD on the robot detector's feature maps, sized for a CPU. Choose the task with --data.task.
# Train detector.yaml first, and name its best.ckpt with --model.detector.checkpoint.
model:
  class_path: vrdgraph.KVCD
  init_args:
    detector:
      class_path: vrdgraph.parts.FasterRCNN
      init_args:
        checkpoint: detector.ckpt
    hidden_channels: 128
    pair_channels: 256
    optimizer: adamw
    lr: 0.002
data:
  root: data/robot
  task: sgdet
  batch_size: 4
trainer:
  max_epochs: 4
  check_val_every_n_epoch: 2
