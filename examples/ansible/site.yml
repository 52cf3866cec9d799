- name: Contain the agents
  hosts: agents
  become: true
  roles:
    - role: provision
      provision_package: provision.deb
      provision_profile: profile.yaml
