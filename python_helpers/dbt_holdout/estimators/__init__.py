"""Classifiers with scikit-learn's interface, and searches over binned features. This package imports no other layer.

Gains, costs and evidence are log likelihoods in nats. `bins` has the shape (feature_count, row_count). `derivatives`
has the shape (2, row_count): each row's gradient of the log likelihood, and its Hessian of the loss.
"""
