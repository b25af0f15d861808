# Uploads what `nodetender export` wrote beside this file, and makes the CloudFormation stack from it.
# To change anything, edit the settings and export again.

terraform {
  required_version = ">= 1.4"
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 5.0"
    }
  }
}

variable "bucket" {
  description = "An existing S3 bucket in the stack's Region, for the template and the functions' zip."
  type        = string
}

variable "iam_role_arn" {
  description = "A service role for CloudFormation. Without one, it acts with your credentials."
  type        = string
  default     = null
}

locals {
  export   = jsondecode(file("${path.module}/export.json"))
  template = "${path.module}/template.json"
}

data "aws_caller_identity" "current" {}

data "aws_partition" "current" {}

data "aws_region" "current" {}

locals {
  region = split(".", data.aws_region.current.endpoint)[1] # `name` and `region` each suit one provider only
}

# A plan shows a new template only as a new URL. This makes it show which settings change.
resource "terraform_data" "settings" {
  input = local.export.settings

  lifecycle {
    precondition {
      condition     = local.export.account == null || local.export.account == data.aws_caller_identity.current.account_id
      error_message = "The settings are for another account than ${data.aws_caller_identity.current.account_id}."
    }
    precondition {
      condition     = local.export.region == null || local.export.region == local.region
      error_message = "The settings are for another Region than ${local.region}."
    }
  }
}

resource "aws_s3_object" "file" {
  for_each = {
    code     = { key = local.export.zip, source = "${path.module}/${local.export.zip}" }
    template = { key = "${filesha256(local.template)}.json", source = local.template }
  }

  bucket     = var.bucket
  key        = each.value.key
  source     = each.value.source
  depends_on = [terraform_data.settings]

  lifecycle {
    # If the stack's update fails, CloudFormation needs the old zip to roll back.
    create_before_destroy = true
    # The key is the content's hash, so the module's folder may move.
    ignore_changes = [source]
  }
}

resource "aws_cloudformation_stack" "this" {
  name         = local.export.stack
  template_url = "https://s3.${local.region}.${data.aws_partition.current.dns_suffix}/${var.bucket}/${aws_s3_object.file["template"].key}"
  parameters   = { Bucket = aws_s3_object.file["code"].bucket }
  capabilities = ["CAPABILITY_IAM"]
  iam_role_arn = var.iam_role_arn
  tags         = local.export.tags
}

output "stack" {
  description = "The stack's outputs, such as ConsumerRoleArn and SecurityGroupId."
  value       = aws_cloudformation_stack.this.outputs
}
