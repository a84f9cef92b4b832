//! The files that `aws configure` writes, which object_store does not read.

use std::collections::BTreeMap;
use std::path::PathBuf;

use url::Url;

use crate::location::Remote;

type Variables = BTreeMap<String, String>;

const KEYS: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
/// The first that is set counts.
const ENDPOINTS: [&str; 3] = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];
/// Each gives credentials, or does without them.
const OTHER_SOURCES: [&str; 4] = [
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_SKIP_SIGNATURE",
];
/// Settings of a profile whose credentials only Amazon's own tools can get.
const INDIRECT: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "credential_process"];

pub(super) fn endpoint(variables: &Variables) -> &str {
    ENDPOINTS.iter().find_map(|name| variables.get(*name)).map_or("", String::as_str)
}

/// Where credentials are asked for, as far as its scheme; `None` if the keys are given. Only STS has TLS: the
/// services of a container or an instance speak plain HTTP.
pub(super) fn credentials_endpoint(variables: &Variables) -> Option<&str> {
    let has = |name: &str| variables.contains_key(name);
    let sts = variables.get("AWS_ENDPOINT_URL_STS").map_or("https:", String::as_str);
    (!has(KEYS[0])).then_some(if has("AWS_WEB_IDENTITY_TOKEN_FILE") && has("AWS_ROLE_ARN") {
        sts
    } else {
        "http:"
    })
}

/// The variables, with the keys, region and endpoint that they lack taken from the profile.
pub(super) fn complete(remote: &Remote) -> Result<Variables, String> {
    let name = remote.variable("AWS_PROFILE").unwrap_or("default");
    let read = |variable, file| {
        let usual = || Some(std::env::home_dir()?.join(".aws").join(file));
        let path = remote.variable(variable).map(PathBuf::from).or_else(usual);
        path.and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default()
    };
    let mut profile = section(&read("AWS_CONFIG_FILE", "config"), name);
    profile.extend(section(&read("AWS_SHARED_CREDENTIALS_FILE", "credentials"), name));

    let mut variables = remote.variables.clone();
    let has_any = |names: &[&str]| names.iter().any(|name| remote.variable(name).is_some());
    let mut take = |variable: &str, setting: &str| {
        variables.extend(profile.get(setting).map(|value| (variable.to_owned(), value.clone())));
    };
    if !has_any(&["AWS_REGION", "AWS_DEFAULT_REGION"]) {
        take("AWS_REGION", "region");
    }
    if !has_any(&ENDPOINTS) {
        take("AWS_ENDPOINT_URL", "endpoint_url");
    }
    if !has_any(&KEYS[..2]) && !has_any(&OTHER_SOURCES) {
        if INDIRECT.iter().any(|setting| profile.contains_key(*setting)) {
            return Err(format!(
                "the AWS profile {name} needs a login or a role: set the variables that \
                 `aws configure export-credentials --format env` prints"
            ));
        } else if profile.contains_key("aws_access_key_id") {
            KEYS.iter().for_each(|variable| take(variable, &variable.to_ascii_lowercase()));
        } else if profile.is_empty() && name != "default" {
            return Err(format!("there is no AWS profile {name}"));
        } else if remote.is_on("AWS_EC2_METADATA_DISABLED") {
            return Err("there are no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".into());
        }
    }
    let is_web = |url: Url| matches!(url.scheme(), "http" | "https") && url.password().is_none();
    match endpoint(&variables) {
        url if url.is_empty() || Url::parse(url).is_ok_and(is_web) => Ok(variables),
        _ => Err("AWS_ENDPOINT_URL must be an http:// or https:// URL without a password".into()),
    }
}

/// The settings under `[NAME]` or `[profile NAME]`.
fn section(file: &str, name: &str) -> Variables {
    let is_heading = |line: &str| {
        let heading = line.strip_prefix('[').and_then(|rest| rest.split(']').next());
        heading.is_some_and(|heading| heading.trim_start_matches("profile ").trim() == name)
    };
    (file.trim_start_matches('\u{feff}').lines().map(str::trim))
        .skip_while(|line| !is_heading(line))
        .skip(1)
        .take_while(|line| !line.starts_with('['))
        .filter_map(|line| line.split_once('='))
        .map(|(setting, value)| (setting.trim().to_ascii_lowercase(), value.trim().to_owned()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Location;

    const CONFIG: &str = "\u{feff}[default]\r\nregion = eu-west-1\r\n\r\n[profile sso]\r\nsso_session = work\r\n\
                          [profile local]\r\nendpoint_url=http://127.0.0.1:9\r\n";
    const CREDENTIALS: &str = "[default]\naws_access_key_id = A\n# aws_session_token = old\n\
                               aws_secret_access_key = a=\n[local]\nAWS_ACCESS_KEY_ID=B\naws_secret_access_key=b";

    /// No client is made here, so nothing is contacted.
    fn settings(given: &[(&str, &str)]) -> Result<String, String> {
        let home = tempfile::tempdir().unwrap();
        let files = [("AWS_CONFIG_FILE", CONFIG), ("AWS_SHARED_CREDENTIALS_FILE", CREDENTIALS)].map(
            |(name, text)| {
                std::fs::write(home.path().join(name), text).unwrap();
                (name.to_owned(), home.path().join(name).display().to_string())
            },
        );
        let given = given.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        let location = Location::with_variables("s3://bucket", files.into_iter().chain(given));
        let Ok(Location::Remote(remote)) = location else { panic!("{location:?}") };
        let settings = complete(&remote)?.into_iter().filter(|(name, _)| !name.ends_with("FILE"));
        Ok(settings.map(|(_, value)| value).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn a_profile_gives_what_the_variables_lack() {
        assert_eq!(settings(&[]).unwrap(), "A eu-west-1 a=");
        assert_eq!(settings(&[("AWS_PROFILE", "local")]).unwrap(), "B http://127.0.0.1:9 b");
        let own = [("AWS_ACCESS_KEY_ID", "C"), ("AWS_SECRET_ACCESS_KEY", "c"), ("AWS_DEFAULT_REGION", "r")];
        assert_eq!(settings(&own).unwrap(), "C r c");
    }

    #[test]
    fn settings_that_cannot_work_say_why() {
        for (given, why) in [
            (&[("AWS_PROFILE", "sso")][..], "export-credentials"),
            (&[("AWS_PROFILE", "typo")], "no AWS profile typo"),
            (&[("AWS_ENDPOINT_URL", "localhost:9000")], "http://"),
            (
                &[("AWS_SHARED_CREDENTIALS_FILE", "none"), ("AWS_EC2_METADATA_DISABLED", "True")],
                "no credentials",
            ),
        ] {
            assert!(settings(given).unwrap_err().contains(why), "{why}");
        }
    }
}
