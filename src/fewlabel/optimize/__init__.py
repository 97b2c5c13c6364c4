"""L-BFGS and OWL-QN for any smooth loss, and the stopping rules that all optimisers share."""
