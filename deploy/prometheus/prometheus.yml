global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: streambls
    # One target for each address that the name has, so that every replica is scraped.
    dns_sd_configs:
      - names: [streambls]
        type: A
        port: 9464
        refresh_interval: 5s
