apiVersion: v2
name: tandem
description: Serves large language models with prefill and decode on separate instances
type: application
version: 0.1.0
appVersion: 0.1.0
