//! The gateway as a service: crashes, stops, restarts, and machines where it cannot run yet.

use super::{CHAT, LOCAL, audit, curl, install_servers, requests, start_server, with_local_model};
use crate::support::{BUILT, Host, PLAIN, PROFILE};

pub fn pid(host: &Host) -> String {
    host.root("systemctl show -P MainPID provision-gateway.service").text()
}

fn list_models(host: &Host) -> crate::support::Outcome {
    curl(host, "agent", &format!("{LOCAL}/v1/models"))
}

#[test]
fn the_gateway_comes_back_by_itself_and_fails_closed() {
    let host = with_local_model(PLAIN);

    it_holds_no_privilege(&host);
    it_comes_back_after_a_crash(&host);
    apply_does_not_restart_it_under_an_agent(&host);
    an_agent_cannot_pose_as_the_model(&host);
    while_it_is_down_nothing_is_reached(&host);

    host.provision("undo --all --yes").ok();
    host.root("ss -ltn; ls /etc/systemd/system").never_says(":1840").never_says("gateway");
    host.start("squatter", "dev", "exec busybox httpd -f -p 127.0.0.1:18401");
    host.eventually("root", "ss -ltn | grep :18401");
    host.apply(PLAIN).exits(1).says("the gateway needs port 18401");
}

fn it_holds_no_privilege(host: &Host) {
    host.root(&format!("cat /proc/{}/status", pid(host)))
        .says("CapBnd: 0000000000000000")
        .says("NoNewPrivs: 1")
        .never_says("Uid: 0");
}

fn it_comes_back_after_a_crash(host: &Host) {
    for _ in 0..6 {
        host.root(&format!("kill -KILL {}", pid(host))).ok();
        list_models(host).says("status 200");
    }
}

fn apply_does_not_restart_it_under_an_agent(host: &Host) {
    let ask = format!(r#"curl -sN {LOCAL}{CHAT} -d '{{"stream":true}}' >/home/agent/stream"#);
    host.start("stream", "agent", &ask);
    host.eventually("root", "grep first /home/agent/stream");
    let (before, named) = (pid(host), format!("{PLAIN}model: {{ name: small }}\n"));

    host.apply(&named).says("provision-gateway.service is not restarted");
    assert_eq!(pid(host), before);
    host.user("dev", "provision run /srv/projects -- true").says("an earlier profile");
    host.root("touch /tmp/go-on").ok();
    host.eventually("root", "grep second /home/agent/stream && ! systemctl is-active stream");

    host.apply(&named).ok();
    curl(host, "agent", &format!(r#"{LOCAL}{CHAT} -d '{{"model":"big"}}'"#)).says("status 403");
    host.user("dev", "provision run /srv/projects -- true").ok().never_says("an earlier profile");
}

/// It would be handed the key, and the other agents' prompts.
fn an_agent_cannot_pose_as_the_model(host: &Host) {
    host.root("systemctl stop server-8080; rm /tmp/requests.log").ok();
    host.start("impostor", "agent", "exec python3 /opt/servers/model.py 127.0.0.1 8080");
    host.eventually("root", "ss -ltn | grep :8080");
    list_models(host).says("status 502");
    host.root("systemctl stop impostor; test ! -e /tmp/requests.log").ok();
    start_server(host, "model.py 0.0.0.0 8080", 8080);
}

fn while_it_is_down_nothing_is_reached(host: &Host) {
    host.root("systemctl stop provision-gateway.socket").ok();
    list_models(host).fails().says("status 000");
    assert_eq!(requests(host), "");
    audit::fails(host, "gateway.up", "the gateway is down");
    host.user("dev", "provision run /srv/projects -- true").says("the gateway is down");

    host.provision("apply --yes").ok();
    list_models(host).says("status 200");
}

#[test]
fn without_systemd_the_gateway_waits_for_the_next_boot() {
    let host = Host::boot("full");
    install_servers(&host);
    start_server(&host, "model.py 0.0.0.0 8080", 8080);
    host.profile(PLAIN);

    let hidden = format!("mount -t tmpfs none /run/systemd; {BUILT} apply --yes -p {PROFILE}");
    host.root(&format!("unshare --mount sh -ec '{hidden}'"))
        .ok()
        .says("Until systemd starts the gateway, agents reach neither the model")
        .says("next boot");
    list_models(&host).fails();
    assert_eq!(requests(&host), "");

    host.reboot();
    start_server(&host, "model.py 0.0.0.0 8080", 8080);
    list_models(&host).says("status 200");
    host.assert_converged();
}
