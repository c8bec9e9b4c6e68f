# CDDN as published, on raw Visual Genome cut to 200 objects and 100 predicates. It needs the images and a GPU.
# The split is of the paper's kind, but has neither its exact names nor its exact images.
monitor: val/ngR@50
model:
  class_path: vrdgraph.CDDN
data:
  root: data/vg
  top_objects: 200
  top_predicates: 100
  protocol: vrd
  word_vectors: word2vec-google-news-300
  batch_size: 1
trainer:
  max_epochs: 10
