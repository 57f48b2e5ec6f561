"""A program: reads a SAM template and its parameters as JSON, and prints CloudFormation's."""

import json
import sys

from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator


def main() -> None:
    template, parameters = json.load(sys.stdin)
    for resource in template["Resources"].values():
        if resource["Type"] == "AWS::Serverless::Function":
            # As `sam package` leaves it.
            resource["Properties"]["CodeUri"] = "s3://bucket/package.zip"
    json.dump(Translator({}, Parser()).translate(template, parameters), sys.stdout)


if __name__ == "__main__":
    main()
