//! A CloudFormation template. Whatever has to be looked up is a parameter, so writing one needs no credentials.

use serde_json::{Value, json};

pub struct Template(pub Value);

impl Template {
    pub fn new(description: String) -> Self {
        Self(json!({"AWSTemplateFormatVersion": "2010-09-09", "Description": description}))
    }

    /// This and `add` give a reference to it.
    pub fn parameter(&mut self, name: &str, kind: &str) -> Value {
        self.0["Parameters"][name] = json!({"Type": kind});
        json!({"Ref": name})
    }

    pub fn add(&mut self, name: &str, kind: &str, properties: Value) -> Value {
        self.0["Resources"][name] = json!({"Type": format!("AWS::{kind}"), "Properties": properties});
        json!({"Ref": name})
    }

    pub fn make_after(&mut self, name: &str, first: &str) {
        self.0["Resources"][name]["DependsOn"] = first.into();
    }

    pub fn output(&mut self, name: &str, value: &Value) {
        self.0["Outputs"][name] = json!({"Value": value});
    }
}

pub fn attribute(resource: &str, name: &str) -> Value {
    json!({"Fn::GetAtt": [resource, name]})
}
