# The "both" row of the paper's Table 4: appearance and word vectors, without diffusion.
monitor: val/ngR@50
model:
  class_path: vrdgraph.CDDN
  init_args:
    semantic_hops: 0
    scene_hops: 0
data:
  root: data/vrd
  word_vectors: word2vec-google-news-300
  batch_size: 1
trainer:
  max_epochs: 30
