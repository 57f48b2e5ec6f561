"""CloudFormation and Lambda's own API, so that Joiner can be installed as in a real account."""
