// One file, so that all these tests share one browser. e2e/console_test.go runs it.
import "./account";
import "./terminal";
import "./agent";
import "./proposals";
import "./push";
