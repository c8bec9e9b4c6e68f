# CDDN without pixels: word vectors and diffusion on the semantic graph. It trains from annotations alone.
# With --model.semantic_hops 0 it is the "semantic" row of the paper's Table 4.
monitor: val/ngR@50
model:
  class_path: vrdgraph.CDDN
  init_args:
    backbone: null
    lr: 0.001
data:
  root: data/vrd
  word_vectors: word2vec-google-news-300
trainer:
  max_epochs: 10
