"""Literal implementations of the protocols and the papers. They share no code with the package.

They are also the baselines of benchmarks/speed, so they do no work that a careful first version would not.
"""

import math
from collections import Counter, defaultdict
from itertools import permutations

import torch


def iou(a, b):
    def compute_area(x1, y1, x2, y2):
        return max(x2 - x1 + 1, 0) * max(y2 - y1 + 1, 0)

    intersection = compute_area(max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3]))
    return intersection / (compute_area(*a) + compute_area(*b) - intersection)


def compute_union(a, b):
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])


def list_relations(scene):
    """(names, subject box, object box, pair, score) of each relation."""
    scores = (
        scene.relation_scores.tolist() if scene.relation_scores is not None else [0] * len(scene.predicates)
    )
    boxes = scene.boxes.tolist()
    return [
        ((scene.labels[s], p, scene.labels[o]), boxes[s], boxes[o], (s, o), score)
        for (s, o), p, score in zip(scene.pairs.T.tolist(), scene.predicates, scores, strict=True)
    ]


def match_relations(predictions, truths, protocol, match):
    hit = [False] * len(truths)
    for names, subject, object_, *_ in predictions:
        overlaps = {}
        for t, (true_names, s, o, *_) in enumerate(truths):
            if names != true_names or hit[t]:
                continue
            if match == "phrase":
                overlap = iou(compute_union(subject, object_), compute_union(s, o))
            else:
                overlap = min(iou(subject, s), iou(object_, o))
            if overlap >= 0.5:
                overlaps[t] = overlap
        if protocol == "vrd" and overlaps:
            overlaps = [max(overlaps, key=overlaps.get)]
        for t in overlaps:
            hit[t] = True
    return hit


def compute_recalls(preds, target, protocol, match, ks, seen):
    """All metrics, matching separately for each K and each subset of the truth."""

    def compute_mean(values):
        return sum(values) / len(values) if values else math.nan

    def compute_recall(images):
        if protocol == "vrd":
            return compute_mean([hit for hits in images for hit in hits])
        return compute_mean([compute_mean(hits) for hits in images if hits])

    hits, by_image = defaultdict(list), {scene.image: scene for scene in preds}
    for scene in target:
        predictions = sorted(
            list_relations(by_image[scene.image]) if scene.image in by_image else [], key=lambda r: -r[4]
        )
        best_of_pair, truths = {}, list_relations(scene)
        for prediction in predictions:
            best_of_pair.setdefault(prediction[3], prediction)
        subsets = {p: [t for t in truths if t[0][1] == p] for p in set(scene.predicates)}
        subsets |= {"all": truths, "unseen": [t for t in truths if t[0] not in seen]}
        for prefix, ranked in (("", list(best_of_pair.values())), ("ng", predictions)):
            for k in ks:
                for name, subset in subsets.items():
                    hits[prefix, k, name].append(match_relations(ranked[:k], subset, protocol, match))

    predicates, result = {p for scene in target for p in scene.predicates}, {}
    for k in ks:
        for prefix in ("", "ng"):
            per_predicate = {f"{prefix}R@{k}/{p}": compute_recall(hits[prefix, k, p]) for p in predicates}
            result[f"{prefix}R@{k}"] = compute_recall(hits[prefix, k, "all"])
            result[f"{prefix}zR@{k}"] = compute_recall(hits[prefix, k, "unseen"])
            result |= {f"{prefix}mR@{k}": compute_mean(list(per_predicate.values())), **per_predicate}
        r, mr = result[f"R@{k}"], result[f"mR@{k}"]
        result[f"F@{k}"] = 2 * r * mr / (r + mr) if r + mr else 0
    return result


def apply_diffusion(conv, x, adjacency):
    """Eq. 6 on one graph. `adjacency[i, j]` is the weight of the edge from node j to node i."""
    rows = [
        row / row.sum() if row.sum() > 0 else torch.eye(len(x))[i].to(x) for i, row in enumerate(adjacency)
    ]
    powers = torch.stack(
        [torch.stack(rows).matrix_power(h) for h in range(conv.hops + 1)], dim=1
    )  # [N, H, N]
    return conv.linear((conv.weight * (powers @ x)).flatten(1))


def build_semantic_adjacency(triplets, num_classes):
    """Eq. 1, before it is normalised."""
    adjacency, classes_by_role = torch.zeros(num_classes, num_classes), defaultdict(list)
    for s, p, o in triplets:
        classes_by_role[None, p, o].append(s)
        classes_by_role[s, p, None].append(o)
    for (a, b), count in Counter(
        pair for group in classes_by_role.values() for pair in permutations(group, 2)
    ).items():
        adjacency[a, b] = count * (a != b)
    return adjacency


def build_scene_adjacency(boxes, t1=0.5, t2=0.5):
    """Eqs. 4 and 5."""
    adjacency = torch.zeros(len(boxes), len(boxes))
    for i, a in enumerate(boxes):
        for j, b in enumerate(boxes):
            x1, y1, x2, y2 = compute_union(a, b)
            distance = math.hypot(a[0] + a[2] - b[0] - b[2], a[1] + a[3] - b[1] - b[3]) / 2
            adjacency[i, j] = i != j and (iou(a, b) > t1 or distance / math.hypot(x2 - x1, y2 - y1) < t2)
    return adjacency


def compute_prior(train, subject, predicate, object_, smoothing=0):
    triplets = [r[0] for scene in train for r in list_relations(scene)]
    overall = sum(p == predicate for _, p, _ in triplets) / len(triplets)
    on_pair = [p for s, p, o in triplets if (s, o) == (subject, object_)]
    return (on_pair.count(predicate) + smoothing * overall) / (len(on_pair) + smoothing)


def compute_mask(box, frame, size):
    """The mask of an integer box within an integer frame, averaged over each cell of a grid."""
    fractions = []
    for axis in (1, 0):
        mask = torch.zeros(int(frame[axis + 2] - frame[axis]) + 1)
        mask[int(box[axis] - frame[axis]) : int(box[axis + 2] - frame[axis]) + 1] = 1
        fractions.append(mask.repeat_interleave(size).view(size, -1).mean(dim=1))
    return torch.outer(*fractions)


def compute_cddn_logits(model, scene, feature_map):
    """Eq. 7 on one image: its ordered pairs and their logits. Each pair pools and embeds its two views."""
    (appearance,), (scene_context, semantic_context), vocabulary = (
        model.features,
        model.contexts,
        model.vocabulary,
    )
    (_, height, width), side, boxes = feature_map.shape, appearance.pool_size, scene.boxes.tolist()

    def pool_region(box):
        x1, x2 = (int(x / scene.width * width) for x in box[::2])
        y1, y2 = (int(y / scene.height * height) for y in box[1::2])
        return torch.nn.functional.adaptive_max_pool2d(feature_map[None, :, y1 : y2 + 1, x1 : x2 + 1], side)[
            0
        ]

    def embed_regions(regions):
        return appearance.fc2(
            appearance.fc1(torch.stack([x.permute(1, 2, 0) for x in regions]).flatten(1)).relu()
        ).relu()

    visual = apply_diffusion(
        scene_context.conv, embed_regions(map(pool_region, boxes)), build_scene_adjacency(boxes)
    ).relu()
    graph = build_semantic_adjacency(vocabulary.triplets.tolist(), len(vocabulary.objects) + 1)
    words = apply_diffusion(semantic_context.conv, semantic_context.embedding(), graph).relu()
    features = torch.cat([visual, words[[vocabulary.objects.index(name) for name in scene.labels]]], dim=1)
    pairs, views = list(permutations(range(len(boxes)), 2)), []
    for s, o in pairs:
        union_features = pool_region(union_box := compute_union(boxes[s], boxes[o]))
        views += [union_features * compute_mask(boxes[i], union_box, side) for i in (s, o)]
    subjects, objects = features[torch.tensor(pairs).T]
    return pairs, model.head.head.linear(
        torch.cat([subjects, objects, embed_regions(views).view(len(pairs), -1)], 1)
    )


def apply_kvcd_context(model, scene, features, words, label_logits=None):
    """Eqs. 2 to 6 on one image: each object's final context vector, and its label logits if it has any."""
    (context,) = model.contexts
    order = sorted(range(len(features)), key=lambda i: scene.boxes[i][0] + scene.boxes[i][2])
    object_states, _ = context.object_lstm(torch.stack([torch.cat([features[i], words[i]]) for i in order]))
    if label_logits is not None:
        decoded, _ = context.decoder(object_states)
        label_logits = torch.stack(
            [x + context.classifier(decoded[order.index(i)]) for i, x in enumerate(label_logits)]
        )
        words = [context.embedding()[x[:-1].argmax()] for x in label_logits]
    relation_states, _ = context.relation_lstm(
        torch.stack([torch.cat([object_states[n], words[i]]) for n, i in enumerate(order)])
    )
    return [relation_states[order.index(i)] for i in range(len(features))], label_logits


def compute_kvcd_logits(model, subject, object_, union_feature):
    """Eqs. 7 and 8 before the softmax, on one pair or on a row for each."""
    head = model.head.head
    projections = zip(
        (subject, object_),
        head.subject_object_projection.weight.chunk(2),
        head.subject_object_projection.bias.chunk(2),
        strict=True,
    )
    subject, object_ = (torch.nn.functional.linear(*projection) for projection in projections)
    return head.linear(subject * object_ * union_feature)


def assign_targets(detections, truth):
    """Each detection's true label or None, and the relations that the detections inherit."""
    labels, matches = [], []
    for box, label in zip(detections.boxes, detections.labels, strict=True):
        candidates = [t for t in range(len(truth.labels)) if iou(box, truth.boxes[t]) >= 0.5]
        best = max(
            candidates, key=lambda t: (iou(box, truth.boxes[t]), truth.labels[t] == label), default=None
        )
        labels.append(None if best is None else truth.labels[best])
        matches.append([t for t in candidates if truth.labels[t] == labels[-1]])
    inherited = [
        (i, predicate, j)
        for (s, o), predicate in zip(truth.pairs.T.tolist(), truth.predicates, strict=True)
        for i in range(len(labels))
        for j in range(len(labels))
        if i != j and s in matches[i] and o in matches[j]
    ]
    return labels, inherited
