import { App, Validations } from "aws-cdk-lib";
import { AwsSolutionsChecks } from "cdk-nag";
import { readSettings, UsageError } from "./settings";
import { HoldfastStack } from "./stack";

try {
  const app = new App();
  new HoldfastStack(app, readSettings(app.node.getAllContext()));
  Validations.of(app).addPlugins(new AwsSolutionsChecks(app));
} catch (error) {
  // The CDK wraps what a bundler throws.
  const usage = [error, (error as Error).cause].find((cause) => cause instanceof UsageError);
  if (!usage) throw error;
  console.error(usage.message);
  process.exit(1);
}
