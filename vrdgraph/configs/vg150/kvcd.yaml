# KVCD as published: "Ctx" with GloVe. It needs Visual Genome's images and a GPU.
# Train detector.yaml first, and name its best.ckpt with --model.detector.checkpoint.
# --data.task chooses the task, and with it the dropout and the number of steps of the paper's Table 1.
monitor: val/mR@100
model:
  class_path: vrdgraph.KVCD
  init_args:
    detector:
      class_path: vrdgraph.parts.FasterRCNN
      init_args:
        checkpoint: detector.ckpt
    # The paper's literal correction, which trades most of the recall for mean recall.
    strength: 1.0
    keep_relatedness: false
data:
  root: data/vg150
  word_vectors: glove-wiki-gigaword-300
  batch_size: 8
trainer:
  max_epochs: -1
  gradient_clip_val: 5
