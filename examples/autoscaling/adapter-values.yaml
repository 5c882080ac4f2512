# Values for the prometheus-adapter chart, which then serves the two metrics that hpa.yaml reads.
rules:
  external:
    - seriesQuery: '{__name__=~"tandem_agent_queued_sequences|tandem_agent_admitted_sequences"}'
      resources:
        overrides:
          namespace: {resource: namespace}
      metricsQuery: sum(<<.Series>>{<<.LabelMatchers>>})
