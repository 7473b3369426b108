# Scrapes the nodes of ../compose.yaml. The alerts expect the job to be named "towpath".

global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: towpath
    authorization:
      credentials_file: /run/secrets/metrics-token
    static_configs:
      - targets: ['towpath-1:7401', 'towpath-2:7401', 'towpath-3:7401']
