import { PolicyStatement } from "aws-cdk-lib/aws-iam";
import type { Storage } from "./storage";

export const WORKFLOWS = ["ingest", "renew", "maintain", "verify", "recover"] as const;
export type WorkflowName = (typeof WORKFLOWS)[number];
export type FunctionName = "api" | "watch" | WorkflowName;

/** What a function may do in the vaults' bucket besides listing and reading. Paths are under `vaults/<id>/`. */
interface Access {
  /** It may not even list or read, there or in the scratch bucket. */
  tableOnly?: true;
  create?: string[];
  extendLocks?: true;
  deleteVersions?: true;
  /** Tag packs for Deep Archive as they are uploaded, and thaw them. */
  archive?: true;
}

const ACCESS: Record<FunctionName, Access> = {
  // A presigned URL acts with the role that signed it, so the API's rights are also the most that a host can get.
  // It extends locks for `undelete`.
  api: { create: ["config", "keys/*", "log/*", "packs/*"], extendLocks: true, archive: true },
  // It logs the hold of a rewrite alert before it writes the snapshot's record.
  ingest: { create: ["log/*", "packs/*", "snapshots/*"], extendLocks: true },
  renew: { extendLocks: true },
  maintain: { create: ["log/*", "packs/*"], extendLocks: true, deleteVersions: true },
  verify: {},
  recover: { extendLocks: true },
  watch: { tableOnly: true },
};

export function allow(actions: string[], resources: string[], conditions?: Record<string, unknown>): PolicyStatement {
  return new PolicyStatement({ actions, resources, conditions });
}

/** A function's rights to the storage, written out because the CDK's grants give too much. */
export function storageAccess(name: FunctionName, { bucket, scratch, table }: Storage): PolicyStatement[] {
  const { tableOnly, create, extendLocks, deleteVersions, archive } = ACCESS[name];
  const vaults = [bucket.arnForObjects("vaults/*")];
  const created = create?.map((path) => bucket.arnForObjects(`vaults/*/${path}`));
  // A PUT with lock headers needs the same right as an extension.
  const locked = extendLocks ? vaults : created;
  const items = ["GetItem", "BatchGetItem", "Query", "PutItem", "DeleteItem", "ConditionCheckItem"];
  const rows = allow(
    items.map((action) => `dynamodb:${action}`),
    [table.tableArn],
  );
  if (tableOnly) return [rows];
  return [
    rows,
    // Without ListBucket a missing key is a 403, and without GetObjectRetention a HEAD hides the lock.
    allow(["s3:ListBucket"], [bucket.bucketArn, scratch.bucketArn]),
    allow(["s3:GetObject", "s3:GetObjectVersion", "s3:GetObjectRetention"], vaults),
    // A write that finds its key taken looks through the versions there for its own earlier try.
    allow(["s3:ListBucketVersions"], [bucket.bucketArn]),
    allow(["s3:GetObject", "s3:PutObject"], [scratch.arnForObjects("*")]),
    created && allow(["s3:PutObject"], created, { Null: { "s3:if-none-match": "false" } }),
    locked && allow(["s3:PutObjectRetention"], locked),
    archive && allow(["s3:PutObjectTagging", "s3:RestoreObject"], [bucket.arnForObjects("vaults/*/packs/*")]),
    deleteVersions && allow(["s3:DeleteObjectVersion"], vaults),
  ].filter((statement) => statement !== undefined);
}
