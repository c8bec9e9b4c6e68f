# CDDN as published: VGG16, word2vec and both diffusions. It needs VRD's images and a GPU.
# --model.scene_hops 0 is the paper's "diffusion on semantic", --model.semantic_hops 0 its "diffusion on scene".
monitor: val/ngR@50
model:
  class_path: vrdgraph.CDDN
data:
  root: data/vrd
  word_vectors: word2vec-google-news-300
  batch_size: 1
trainer:
  max_epochs: 30
