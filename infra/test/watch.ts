import assert from "node:assert/strict";
import { test } from "node:test";
import { all, named, settings, standard, text, tuned } from "./synth";

const variables = (name, template) => named("Lambda::Function", "FunctionName", name, template).Environment.Variables;
const dashboard = () => all("CloudWatch::Dashboard", tuned)[0].Properties;
const widgets = () => JSON.parse(text(dashboard().DashboardBody)).widgets;
const graphed = () => widgets().flatMap(({ properties }) => properties.metrics ?? []);

test("a schedule runs the check, which knows the topic, and the webhook's secret only by name", () => {
  const { ScheduleExpression, Targets } = named("Events::Rule", "Name", "Holdfast-watch");
  assert.deepEqual(
    [ScheduleExpression, text(Targets[0].Arn), Targets[0].Input],
    ["rate(15 minutes)", "<WatchFunction>", '{"step":"watch"}'],
  );
  assert.equal(text(variables("Holdfast-watch", standard).HOLDFAST_TOPIC), "<AlarmsTopic>");
  assert.equal(text(variables("Holdfast-watch", standard).HOLDFAST_MACHINE_RENEW), "<renewMachine>");
  assert.equal(variables("Holdfast-watch", standard).HOLDFAST_WEBHOOK_SECRET, undefined);
  assert.equal(variables("Lab-watch", tuned).HOLDFAST_WEBHOOK_SECRET, "Lab/webhook");
  assert.equal(variables("Lab-watch", tuned).HOLDFAST_HEARTBEAT_SECRET, "Lab/heartbeat");
});

test("three intervals without a whole check raise an alarm", () => {
  const alarm = named("CloudWatch::Alarm", "AlarmName", "Holdfast-alerts-not-sent");
  const [{ Expression }, ...parts] = alarm.Metrics;
  assert.deepEqual(
    [Expression, alarm.ComparisonOperator, alarm.Threshold, alarm.EvaluationPeriods, alarm.TreatMissingData],
    ["checks - failures", "LessThanThreshold", 1, 3, "breaching"],
  );
  assert.deepEqual(
    parts.map(({ MetricStat: { Metric, Period } }) => [Metric.MetricName, Metric.Dimensions[0].Value, Period].join()),
    ["Invocations,Holdfast-watch,900", "Errors,Holdfast-watch,900"],
  );
});

test("the dashboard is made only when asked for, has its region in its name, and shows every alarm", () => {
  standard.resourceCountIs("AWS::CloudWatch::Dashboard", 0);
  assert.equal(text(dashboard().DashboardName), "Lab-<AWS::Region>");
  assert.equal(widgets()[0].properties.alarms.length, all("CloudWatch::Alarm").length);
  // One with more metrics is never among an account's three free ones.
  assert.ok(graphed().length > 10 && graphed().length + all("CloudWatch::Alarm").length <= 50);
});

function customMetrics(template) {
  const metrics = all("CloudWatch::Alarm", template)
    .map(({ Properties }) => Properties)
    .filter(({ Namespace }) => Namespace === "Holdfast")
    .map(({ MetricName, Dimensions }) => [MetricName, ...Dimensions.flatMap(({ Name, Value }) => [Name, Value])]);
  return new Set(metrics.map(String));
}

test("the dashboard needs no metric of its own", () => {
  for (const [, ...metric] of graphed().filter(([namespace]) => namespace === "Holdfast")) {
    assert.ok(customMetrics(tuned).has(metric.filter((part) => typeof part === "string").join()), metric);
  }
});

test("what is billed by the month leaves room under $3 for the idle runs", () => {
  // A custom metric is billed for the hours in which it is sent, and a run sends each of its metrics once.
  const { renewEvery, maintainEvery, verifyEvery } = settings();
  assert.deepEqual([renewEvery, maintainEvery, verifyEvery], [1440, 1440, 1440]);
  const metrics = customMetrics(standard).size / 24;
  // The webhook's secret is the operator's own.
  const secrets = all("SecretsManager::Secret").length + 1;
  // An alarm is billed for each metric that it reads.
  const read = all("CloudWatch::Alarm").flatMap(({ Properties }) => Properties.Metrics?.slice(1) ?? [Properties]);
  const cents = 30 * metrics + 10 * read.length + 40 * secrets;
  assert.ok(cents <= 250, `${cents}`);
});
