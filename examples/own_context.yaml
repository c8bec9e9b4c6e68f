# The recommended model with the context from own_context.py in place of its own, on Shapes.
model:
  class_path: vrdgraph.RelationModel
  init_args:
    contexts:
      - class_path: own_context.ImageMean
        init_args: {out_channels: 64}
trainer:
  max_epochs: 3
