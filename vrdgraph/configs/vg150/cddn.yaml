# CDDN as published, on VG150, where the paper has no figures. It needs Visual Genome's images and a GPU.
# For sgcls and sgdet, add --model.detector vrdgraph.parts.FasterRCNN --model.detector.checkpoint CKPT.
model:
  class_path: vrdgraph.CDDN
data:
  root: data/vg150
  word_vectors: word2vec-google-news-300
  batch_size: 1
trainer:
  max_epochs: 10
