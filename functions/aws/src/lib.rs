//! The control plane's ports on S3, DynamoDB and Step Functions.
