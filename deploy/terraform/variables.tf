variable "create" {
  description = "Whether to create anything"
  type        = bool
  default     = true
}

variable "cluster_name" {
  description = "The EKS cluster. Its authentication mode must be API or API_AND_CONFIG_MAP"
  type        = string
}

variable "mode" {
  description = "With observe, Joiner logs what it would do. With active, it adds and removes nodes"
  type        = string
  default     = "observe"

  validation {
    condition     = contains(["observe", "active"], var.mode)
    error_message = "It must be observe or active."
  }
}

variable "node_class_kind" {
  description = "With JoinerNodeClass, Joiner serves only the pools that name one, beside another autoscaler"
  type        = string
  default     = "EC2NodeClass"

  validation {
    condition     = contains(["EC2NodeClass", "JoinerNodeClass"], var.node_class_kind)
    error_message = "It must be EC2NodeClass or JoinerNodeClass."
  }
}

variable "cluster_manifests" {
  description = "With external, you apply the CRDs and RBAC, as from Git"
  type        = string
  default     = "installer"

  validation {
    condition     = contains(["installer", "external"], var.cluster_manifests)
    error_message = "It must be installer or external."
  }
}

variable "architecture" {
  description = "The functions' processor"
  type        = string
  default     = "x86_64"

  validation {
    condition     = contains(["x86_64", "arm64"], var.architecture)
    error_message = "It must be x86_64 or arm64."
  }
}

variable "parameters" {
  description = "Further parameters of the template, by their names there"
  type        = map(string)
  default     = {}
}

variable "tags" {
  description = "Tags for all resources"
  type        = map(string)
  default     = {}
}

variable "create_node_iam_role" {
  description = "Whether the stack makes a role for nodes. It outlives the stack, so that nodes keep working"
  type        = bool
  default     = true
}

variable "node_iam_role_arn" {
  description = "An existing role for Linux nodes, with create_node_iam_role = false"
  type        = string
  default     = null
}

variable "additional_node_iam_role_arns" {
  description = "Further existing roles that Linux nodes may run as"
  type        = list(string)
  default     = []
}

variable "node_iam_role_additional_policies" {
  description = "Policies for the role that the stack makes, as ARNs by any name"
  type        = map(string)
  default     = {}
}

variable "iam_role_path" {
  description = "The path of the stack's roles and policies"
  type        = string
  default     = "/"
}

variable "iam_role_permissions_boundary_arn" {
  description = "A permissions boundary for the stack's roles"
  type        = string
  default     = null
}

variable "create_spot_service_linked_role" {
  description = "Whether to create the role that an account needs once, before its first spot instance"
  type        = bool
  default     = false
}

variable "subnet_ids" {
  description = "Private subnets for the functions, where the cluster's endpoint is not open to the internet"
  type        = list(string)
  default     = []
}

variable "security_group_ids" {
  description = "The functions' security groups in those subnets"
  type        = list(string)
  default     = []
}

variable "kms_key_arn" {
  description = "A KMS key for the queues, the logs and the functions' variables"
  type        = string
  default     = null
}

variable "alarm_topic_arn" {
  description = "An SNS topic to tell when an alarm is raised or clears"
  type        = string
  default     = null
}

variable "stack_name" {
  description = "The stack's name, in place of joiner-<cluster_name>"
  type        = string
  default     = null
}

variable "create_s3_bucket" {
  description = "Whether to make a bucket for the code"
  type        = bool
  default     = true
}

variable "s3_bucket" {
  description = "An existing bucket in the region, with create_s3_bucket = false"
  type        = string
  default     = null
}

variable "release_path" {
  description = "The release's folder, where this module is not inside it"
  type        = string
  default     = null
}
