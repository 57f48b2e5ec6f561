output "node_iam_role_arn" {
  description = "The nodes' role"
  value       = local.node_role_arn
}

output "node_iam_role_name" {
  description = "The nodes' role, as a node class's role field takes it"
  value       = local.node_role_name
}

output "iam_role_arn" {
  description = "The role that launches instances. A KMS key for their volumes must let it use the key through EC2"
  value       = try(local.arns["ProvisionerRoleArn"], null)
}

output "queue_arn" {
  description = "The queue of EC2's warnings"
  value       = try(local.arns["InterruptionQueueArn"], null)
}

output "queue_name" {
  description = "The name of that queue"
  value       = try(regex("[^:]+$", local.arns["InterruptionQueueArn"]), null)
}

output "stack_name" {
  description = "The CloudFormation stack, as the joiner command's --stack takes it"
  value       = one(aws_cloudformation_stack.this[*].name)
}

output "karpenter_found" {
  description = "Whether the installer found Karpenter or its CRDs"
  value       = try(local.outputs["KarpenterFound"] == "yes", null)
}

output "warnings" {
  description = "What the installer found that will keep nodes from launching or joining"
  value       = try(local.outputs["Warnings"], null)
}
