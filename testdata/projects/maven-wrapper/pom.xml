<project><modelVersion>4.0.0</modelVersion><groupId>test.app</groupId><artifactId>app</artifactId><version>1</version></project>
