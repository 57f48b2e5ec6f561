"""A local EKS and Lambda, for the demo and the tests."""
