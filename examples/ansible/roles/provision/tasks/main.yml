- name: Install provision
  tags: [package]
  block:
    - name: Copy the package
      ansible.builtin.copy:
        src: "{{ provision_package }}"
        dest: /var/cache/provision.deb
        mode: "0644"
      diff: false
      register: provision_copy

    - name: Install the package
      ansible.builtin.apt:
        deb: /var/cache/provision.deb
        allow_downgrade: true
      # A check has not really copied it.
      when: not (ansible_check_mode and provision_copy.changed)

- name: Converge on the profile
  provision:
    # Encoded, so that nothing on the way takes their text for a template.
    profile: "{{ lookup('ansible.builtin.file', provision_profile, rstrip=false) | b64encode }}"
    files: "{{ dict(provision_files | map('basename') | zip(contents)) }}"
  vars:
    contents: "{{ query('ansible.builtin.file', *provision_files, rstrip=false) | map('b64encode') }}"
