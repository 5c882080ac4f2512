# A CRD has one scale subresource, so each role's count is an object of its own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pdscalers.serving.tandem.dev
spec:
  group: serving.tandem.dev
  scope: Namespaced
  names:
    kind: PDScaler
    listKind: PDScalerList
    plural: pdscalers
    singular: pdscaler
    shortNames: [pds]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
          labelSelectorPath: .status.selector
      additionalPrinterColumns:
        - name: Desired
          type: integer
          jsonPath: .spec.replicas
        - name: Current
          type: integer
          jsonPath: .status.replicas
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: >-
            The number of instances of one role of a PDDeployment. The operator creates it, as
            NAME-ROLE, for a role whose spec has no replicas.
          required: [spec]
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              description: What "kubectl scale" and autoscalers write.
              properties:
                replicas:
                  type: integer
                  format: int32
                  description: How many instances to run. A role gets at most 1000 pods.
                  # A client of the scale subresource leaves a zero out.
                  default: 0
                  minimum: 0
                  maximum: 1000
            status:
              type: object
              description: What the operator last saw.
              properties:
                replicas:
                  type: integer
                  format: int32
                  description: How many instances exist.
                  minimum: 0
                selector:
                  type: string
                  description: Selects one pod of each instance, its leader.
