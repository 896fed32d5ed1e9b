// One process for all the tests: loading the CDK takes longer than they do.
import "./access";
import "./alarms";
import "./deployment";
import "./machines";
import "./resources";
import "./watch";
