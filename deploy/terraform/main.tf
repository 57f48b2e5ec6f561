# Joiner's resources and policies are all in its template. This module uploads it, and makes a stack of it.

locals {
  # A cluster's name may have underscores, and a stack's may not.
  stack_name = coalesce(var.stack_name, "joiner-${replace(var.cluster_name, "_", "-")}")
  release    = coalesce(var.release_path, "${path.module}/..")
  archive    = "functions-${var.architecture}.zip"
  template   = var.architecture == "x86_64" ? "template.yaml" : "template-${var.architecture}.yaml"
  bucket     = var.create_s3_bucket ? one(aws_s3_bucket.code[*].id) : var.s3_bucket

  # Objects are named by their content, so that a new release updates the stack.
  archive_key  = "${local.stack_name}/${filesha256("${local.release}/${local.archive}")}.zip"
  template_key = "${local.stack_name}/${sha256("${local.archive_key}${file("${local.release}/${local.template}")}")}.yaml"

  outputs        = try(aws_cloudformation_stack.this[0].outputs, {})
  arns           = try(terraform_data.arns[0].output, {})
  node_role_arn  = try(local.arns["NodeRoleArn"], null)
  node_role_name = try(regex("[^/]+$", local.node_role_arn), null)
}

resource "aws_s3_bucket" "code" {
  count = var.create && var.create_s3_bucket ? 1 : 0

  bucket_prefix = "joiner-"
  force_destroy = true
  tags          = var.tags
}

resource "aws_s3_object" "archive" {
  count = var.create ? 1 : 0

  bucket = local.bucket
  key    = local.archive_key
  source = "${local.release}/${local.archive}"

  lifecycle {
    # An update that is rolled back needs the old code.
    create_before_destroy = true
    # The path differs from one machine to the next, and the key already follows the content.
    ignore_changes = [source]
  }
}

resource "aws_s3_object" "template" {
  count = var.create ? 1 : 0

  bucket = local.bucket
  key    = local.template_key
  content = replace(
    file("${local.release}/${local.template}"),
    "CodeUri: ${local.archive}",
    "CodeUri: s3://${local.bucket}/${aws_s3_object.archive[0].key}",
  )

  lifecycle {
    create_before_destroy = true
  }
}

data "aws_s3_bucket" "code" {
  count = var.create && !var.create_s3_bucket ? 1 : 0

  bucket = var.s3_bucket
}

resource "aws_cloudformation_stack" "this" {
  count = var.create ? 1 : 0

  name         = local.stack_name
  template_url = "https://${one(concat(aws_s3_bucket.code[*].bucket_regional_domain_name, data.aws_s3_bucket.code[*].bucket_regional_domain_name))}/${aws_s3_object.template[0].key}"
  capabilities = ["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"]
  tags         = var.tags

  parameters = merge(var.parameters, {
    ClusterName            = var.cluster_name
    Mode                   = var.mode
    Architecture           = var.architecture
    NodeClassKind          = var.node_class_kind
    ClusterManifests       = var.cluster_manifests
    NodeRoleArns           = var.create_node_iam_role ? "" : join(",", concat([var.node_iam_role_arn], var.additional_node_iam_role_arns))
    SubnetIds              = join(",", var.subnet_ids)
    SecurityGroupIds       = join(",", var.security_group_ids)
    RolePath               = var.iam_role_path
    PermissionsBoundaryArn = var.iam_role_permissions_boundary_arn == null ? "" : var.iam_role_permissions_boundary_arn
    KmsKeyArn              = var.kms_key_arn == null ? "" : var.kms_key_arn
    AlarmTopicArn          = var.alarm_topic_arn == null ? "" : var.alarm_topic_arn
  })

  lifecycle {
    precondition {
      condition     = var.create_node_iam_role == (var.node_iam_role_arn == null)
      error_message = "Give node_iam_role_arn with create_node_iam_role = false, or neither."
    }
    precondition {
      condition     = !var.create_node_iam_role || length(var.additional_node_iam_role_arns) == 0
      error_message = "additional_node_iam_role_arns needs create_node_iam_role = false."
    }
    precondition {
      condition     = var.create_s3_bucket == (var.s3_bucket == null)
      error_message = "Give s3_bucket with create_s3_bucket = false, or neither."
    }
    precondition {
      condition     = (length(var.subnet_ids) == 0) == (length(var.security_group_ids) == 0)
      error_message = "subnet_ids and security_group_ids come together."
    }
  }
}

# While a stack is to be updated, its outputs are unknown, and Terraform would replace whatever names one:
# the nodes would lose their policies at each upgrade. These ARNs change only with the triggers.
resource "terraform_data" "arns" {
  count = var.create ? 1 : 0

  input            = { for name in ["NodeRoleArn", "ProvisionerRoleArn", "InterruptionQueueArn"] : name => aws_cloudformation_stack.this[0].outputs[name] }
  triggers_replace = [aws_cloudformation_stack.this[0].id, var.iam_role_path, var.node_iam_role_arn]

  lifecycle {
    ignore_changes = [input]
  }
}

resource "aws_iam_role_policy_attachment" "node_additional" {
  for_each = { for name, arn in var.node_iam_role_additional_policies : name => arn if var.create && var.create_node_iam_role }

  role       = local.node_role_name
  policy_arn = each.value
}

resource "aws_iam_service_linked_role" "spot" {
  count = var.create && var.create_spot_service_linked_role ? 1 : 0

  aws_service_name = "spot.amazonaws.com"
}
