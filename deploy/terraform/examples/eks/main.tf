# A cluster with no node group. Joiner needs none, and gives CoreDNS its first node.

terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 6.0"
    }
  }
}

variable "name" {
  description = "The cluster's name"
  type        = string
}

variable "vpc_id" {
  description = "Its VPC"
  type        = string
}

variable "private_subnet_ids" {
  description = "Subnets behind a NAT gateway, for the nodes and the functions"
  type        = list(string)
}

module "eks" {
  source  = "terraform-aws-modules/eks/aws"
  version = "~> 21.0"

  name               = var.name
  kubernetes_version = "1.34"
  vpc_id             = var.vpc_id
  subnet_ids         = var.private_subnet_ids

  endpoint_public_access                   = true
  enable_cluster_creator_admin_permissions = true

  # Add coredns once the NodePool is applied: Terraform would wait for its pods.
  addons = {
    kube-proxy = {}
    vpc-cni    = {}
  }
}

module "joiner" {
  source = "../.."

  cluster_name = module.eks.cluster_name
  mode         = "active"

  # With these, the endpoint can be closed to the internet. The nodes' group may reach it.
  subnet_ids         = var.private_subnet_ids
  security_group_ids = [module.eks.node_security_group_id]

  # For that group's rules.
  depends_on = [module.eks]
}

output "nodepool" {
  description = "A first NodePool: terraform output -raw nodepool | kubectl apply -f -"
  value = templatefile("${path.module}/nodepool.yaml.tftpl", {
    role           = module.joiner.node_iam_role_name
    subnets        = jsonencode([for id in var.private_subnet_ids : { id = id }])
    security_group = module.eks.node_security_group_id
  })
}
