# The parts that CDDN's configs do not name, and those that they do in another arrangement.
model:
  class_path: vrdgraph.RelationModel
  init_args:
    detector: vrdgraph.parts.GivenBoxes
    features:
      - class_path: vrdgraph.parts.Appearance
        init_args: {backbone: resnet10t, pretrained: false, stage: 1, image_size: [32, 48], out_channels: 8}
      - class_path: vrdgraph.parts.WordVectors
        init_args: {out_channels: 8}
    contexts:
      - class_path: vrdgraph.parts.SemanticDiffusion
        init_args: {hops: 1, out_channels: 8}
      - class_path: vrdgraph.parts.SceneDiffusion
        init_args: {source: semantic, out_channels: 8}
    pairs: vrdgraph.parts.AllPairs
    head:
      class_path: vrdgraph.parts.WithPrior
      init_args: {head: vrdgraph.parts.LinearHead, weight: 0.5}
    losses:
      - class_path: vrdgraph.parts.RankingLoss
        init_args: {dynamic_margin: false}
