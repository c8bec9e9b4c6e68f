"""Scenes by name, and the tensor structures that pass through a model.

Shapes use ``B`` images, ``N`` objects, ``E`` pairs or relations, ``C`` classes and ``P`` predicates.
"""
