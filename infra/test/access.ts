// The shape of the roles. `denials.ts` and `iam/check.ts` have an evaluator say what they allow.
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
    lambda: "GetAccountSettings InvokeFunction",
    logs: "CreateLogStream PutLogEvents",
    s3: "DeleteObjectVersion GetObject GetObjectRetention GetObjectVersion ListBucket ListBucketVersions PutObject PutObjectRetention PutObjectTagging RestoreObject",
    secretsmanager: "GetSecretValue",
    sns: "Publish",
    states: "DescribeExecution StartExecution StopExecution",
  };
  const listed = Object.entries(expected).flatMap(([service, names]) => names.split(" ").map((n) => `${service}:${n}`));
  assert.deepEqual([...actions].sort(), listed);
});

test("only the quota and metrics are granted on every resource, and metrics only in one namespace", () => {
  for (const { action, on, if: condition } of all("IAM::Role").flatMap(grants)) {
    const isMetric = action === "cloudwatch:PutMetricData";
    assert.equal(on === "*", isMetric || action === "lambda:GetAccountSettings");
    if (isMetric) assert.deepEqual(condition, { StringEquals: { "cloudwatch:namespace": "Holdfast" } });
  }
});

test("only the API reads the admin secret, and no step of a workflow starts another", () => {
  for (const name of FUNCTIONS) {
    const isApi = name === "api";
    assert.deepEqual(targets(ofFunction(name), "secretsmanager:GetSecretValue"), isApi ? ["<ApiAdmin>"] : []);
    assert.equal(targets(ofFunction(name), "states:StartExecution").length, isApi ? 5 : 0);
  }
});

test("the check for alerts has the table, the topic, renew and its channels' secrets, and no bucket", () => {
  const beyondTable = (template) =>
    grants(resource("WatchFunctionRole", template))
      .filter(({ action }) => !/^(dynamodb|logs):/.test(action))
      .map(({ action, on }) => `${action} ${on.split(":").at(-1)}`);
  assert.deepEqual(beyondTable(standard), ["sns:Publish <AlarmsTopic>", "states:StartExecution <renewMachine>"]);
  assert.deepEqual(beyondTable(tuned).slice(2).sort(), [
    "secretsmanager:GetSecretValue Lab/heartbeat-??????",
    "secretsmanager:GetSecretValue Lab/webhook-??????",
  ]);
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
