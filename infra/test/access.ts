// The emulator enforces no policy, so these tests are the only check of them.
import assert from "node:assert/strict";
import { test } from "node:test";
import { all, named, resource, standard, text, tuned } from "./synth";

const FUNCTIONS = ["api", "ingest", "renew", "maintain", "verify", "recover"];

function grants(role) {
  return role.Properties.Policies.flatMap(({ PolicyDocument }) => PolicyDocument.Statement).flatMap((statement) => {
    assert.equal(statement.Effect, "Allow");
    return [statement.Action]
      .flat()
      .flatMap((action) =>
        [statement.Resource].flat().map((on) => ({ action, on: text(on), if: statement.Condition })),
      );
  });
}

const grantsOf = (roleArn) => grants(resource(text(roleArn).slice(1, -1)));
const ofFunction = (name) => grantsOf(named("Lambda::Function", "FunctionName", `Holdfast-${name}`).Role);
const targets = (granted, action) => granted.filter((grant) => grant.action === action).map(({ on }) => on);

/** The functions that may do `action` on the vaults' bucket, or on this key in it. */
function whoMay(action, key) {
  const arn = key ? `<StorageVaults>/${key}` : "<StorageVaults>";
  const covers = (pattern) => new RegExp(`^${pattern.replaceAll("*", ".*")}$`).test(arn);
  return FUNCTIONS.filter((name) => targets(ofFunction(name), action).some(covers));
}

test("every right is written in a role of its own", () => {
  standard.resourceCountIs("AWS::IAM::Policy", 0);
  standard.resourceCountIs("AWS::IAM::ManagedPolicy", 0);
  for (const role of all("IAM::Role")) assert.equal(role.Properties.ManagedPolicyArns, undefined);
  const roles = all("Lambda::Function").map(({ Properties }) => text(Properties.Role));
  assert.equal(new Set(roles).size, [...FUNCTIONS, "watch"].length);
});

test("no role has an action outside this list, so none can bypass a lock, add a marker or change a bucket", () => {
  const actions = new Set(all("IAM::Role").flatMap((role) => grants(role).map(({ action }) => action)));
  const expected = {
    cloudwatch: "PutMetricData",
    dynamodb: "BatchGetItem ConditionCheckItem DeleteItem GetItem PutItem Query",
    lambda: "InvokeFunction",
    logs: "CreateLogStream PutLogEvents",
    s3: "DeleteObjectVersion GetObject GetObjectRetention GetObjectVersion ListBucket ListBucketVersions PutObject PutObjectRetention PutObjectTagging RestoreObject",
    secretsmanager: "GetSecretValue",
    sns: "Publish",
    states: "DescribeExecution StartExecution StopExecution",
  };
  const listed = Object.entries(expected).flatMap(([service, names]) => names.split(" ").map((n) => `${service}:${n}`));
  assert.deepEqual([...actions].sort(), listed);
});

test("only metrics are granted on every resource, and only in one namespace", () => {
  for (const grant of all("IAM::Role").flatMap(grants)) {
    assert.equal(grant.on === "*", grant.action === "cloudwatch:PutMetricData");
    if (grant.on === "*") assert.deepEqual(grant.if, { StringEquals: { "cloudwatch:namespace": "Holdfast" } });
  }
});

test("only the API archives and thaws, and only packs", () => {
  for (const action of ["s3:PutObjectTagging", "s3:RestoreObject"]) {
    assert.deepEqual([whoMay(action, "vaults/v/packs/p"), whoMay(action, "vaults/v/keys/k")], [["api"], []]);
  }
});

test("only maintain deletes versions", () => {
  assert.deepEqual(whoMay("s3:DeleteObjectVersion", "vaults/v/packs/p"), ["maintain"]);
});

test("each kind of object has its writers, who may also lock it", () => {
  const writers = {
    "vaults/v/config": ["api"],
    "vaults/v/keys/k": ["api"],
    "vaults/v/log/l": ["api", "ingest", "maintain"],
    "vaults/v/packs/p": ["api", "ingest", "maintain"],
    "vaults/v/snapshots/s": ["ingest"],
    elsewhere: [],
  };
  for (const [key, expected] of Object.entries(writers)) {
    assert.deepEqual(whoMay("s3:PutObject", key), expected, key);
    for (const name of expected) assert.ok(whoMay("s3:PutObjectRetention", key).includes(name), key);
  }
});

test("a write to a vault must say that it overwrites nothing", () => {
  const writes = FUNCTIONS.flatMap(ofFunction).filter((g) => g.action === "s3:PutObject" && g.on.includes("Vaults"));
  assert.ok(writes.length > 0);
  for (const write of writes) assert.deepEqual(write.if, { Null: { "s3:if-none-match": "false" } });
});

test("the functions that extend locks can, and verify cannot", () => {
  const extenders = ["api", "ingest", "renew", "maintain", "recover"];
  assert.deepEqual(whoMay("s3:PutObjectRetention", "vaults/v/snapshots/s"), extenders);
  assert.deepEqual(whoMay("s3:PutObjectRetention", "vaults/v/packs/p"), extenders);
});

test("every function can list and read versions, see locks, and tell a missing key from a refusal", () => {
  for (const action of ["s3:GetObject", "s3:GetObjectVersion", "s3:GetObjectRetention"]) {
    assert.deepEqual(whoMay(action, "vaults/v/packs/p"), FUNCTIONS);
  }
  assert.deepEqual(whoMay("s3:ListBucket"), FUNCTIONS);
  assert.deepEqual(whoMay("s3:ListBucketVersions"), FUNCTIONS);
});

test("only the API reads the admin secret and starts workflows", () => {
  for (const name of FUNCTIONS) {
    const isApi = name === "api";
    assert.deepEqual(targets(ofFunction(name), "secretsmanager:GetSecretValue"), isApi ? ["<ApiAdmin>"] : []);
    assert.equal(targets(ofFunction(name), "states:StartExecution").length, isApi ? 5 : 0);
  }
});

test("the check for alerts has the table, the topic and the webhook's secret, and no bucket", () => {
  const beyondTable = (template) =>
    grants(resource("WatchFunctionRole", template))
      .filter(({ action }) => !/^(dynamodb|logs):/.test(action))
      .map(({ action, on }) => `${action} ${on.split(":").at(-1)}`);
  assert.deepEqual(beyondTable(standard), ["sns:Publish <AlarmsTopic>"]);
  assert.deepEqual(beyondTable(tuned).slice(1), ["secretsmanager:GetSecretValue Lab/webhook-??????"]);
  for (const name of FUNCTIONS) assert.deepEqual(targets(ofFunction(name), "sns:Publish"), []);
});

test("a machine invokes only its own function, and a sharded one can run its children", () => {
  for (const name of FUNCTIONS.slice(1)) {
    const granted = grantsOf(named("StepFunctions::StateMachine", "StateMachineName", `Holdfast-${name}`).RoleArn);
    assert.deepEqual(targets(granted, "lambda:InvokeFunction"), [`<${name}Function>`]);
    if (name === "ingest") continue;
    const arn = "arn:<AWS::Partition>:states:<AWS::Region>:<AWS::AccountId>";
    assert.deepEqual(targets(granted, "states:StartExecution"), [`${arn}:stateMachine:Holdfast-${name}`]);
    assert.ok(targets(granted, "states:DescribeExecution").includes(`${arn}:execution:Holdfast-${name}/*`));
    assert.deepEqual(targets(granted, "s3:GetObject"), ["<StorageScratch>/*"]);
  }
});
