"""Our metrics in the forms that alarms and widgets read."""

from dataclasses import dataclass

from aws_cdk import Duration
from aws_cdk import aws_cloudwatch as cloudwatch

from nodetender.metrics import INSTALLATION, NAMESPACE, Metric

MINUTE = Duration.minutes(1)


@dataclass(frozen=True)
class Signals:
    installation: str

    def alarm_name(self, name: str) -> str:
        return f"{self.installation}/{name}"

    def one(
        self, metric: Metric, statistic: str = "Sum", label: str | None = None, **dimensions: str
    ) -> cloudwatch.Metric:
        return cloudwatch.Metric(
            namespace=NAMESPACE,
            metric_name=metric.name,
            dimensions_map={INSTALLATION: self.installation, **dimensions},
            statistic=statistic,
            label=label,
            period=MINUTE,
        )

    def each(self, metric: Metric, statistic: str = "Sum") -> cloudwatch.MathExpression:
        """A line for every value that the metric's dimensions take. Alarms cannot read these."""
        schema = ",".join([NAMESPACE, INSTALLATION, *metric.dimensions])
        terms = f'MetricName="{metric.name}" {INSTALLATION}="{self.installation}"'
        return cloudwatch.MathExpression(
            expression=f"SEARCH('{{{schema}}} {terms}', '{statistic}', 60)",
            label=" ".join(f"${{PROP('Dim.{dimension}')}}" for dimension in metric.dimensions),
            period=MINUTE,
        )
