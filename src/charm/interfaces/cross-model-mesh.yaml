summary: Tells an application in another model who we are, so that its mesh policies can let us in
interface: cross_model_mesh
role: requires
publish: |
  cmr_data: {app_name: {{ app_name }}, juju_model_name: {{ juju.model }} }
