# For compose.yaml.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: evalfarm-coordinator
    static_configs:
      - targets: ["coordinator:7400"]
    # Only the `cluster` profile has this name.
    dns_sd_configs:
      - names: [coordinator-2]
        type: A
        port: 7400

  # The engine's DNS answers a service's name with the address of each replica.
  - job_name: evalfarm-worker
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 7402
        refresh_interval: 5s
